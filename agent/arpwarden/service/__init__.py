"""The live agent: its main loop, persistent state, health reporting and control socket."""
