import os.path
import sys

# `python -m` searches the working directory first, where a stranger's files could stand in for any
# package. The `rltool` script does not, and both search it last for code that the user names.
if not sys.flags.safe_path and os.path.join(sys.path[0], "rltool", "__main__.py") != __file__:  # noqa: PTH118
    del sys.path[0]

from rltool.cli import main

raise SystemExit(main())
