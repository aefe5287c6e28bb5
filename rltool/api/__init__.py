"""What `rltool.train` and `rltool.open_run` are made of. Their public names are in `rltool`."""
