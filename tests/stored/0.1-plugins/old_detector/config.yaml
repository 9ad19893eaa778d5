detectors:
  "old_detector": {threshold: 0.5}
  # forest: {}  # the shipped model runs beside it only if it is named too
