detectors:
  "old_extractor": {}
  forest: {}
