"""Calls one function in a fresh interpreter: child.py MODULE:FUNCTION KEYWORDS_AS_JSON.

The result goes to a file, since the libraries print lines of their own.
"""

import json
import sys
from importlib import import_module
from pathlib import Path

RESULT_FILE = "result.json"

if __name__ == "__main__":
    module, function = sys.argv[1].split(":")
    result_file = Path(RESULT_FILE).resolve()
    result = getattr(import_module(module), function)(**json.loads(sys.argv[2]))
    result_file.write_text(json.dumps(result))
