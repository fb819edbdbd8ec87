"""The sampler that CONTRIBUTING.md writes out, taken from that page."""

import re
import sys
from pathlib import Path
from types import ModuleType

PAGE = (Path(__file__).parents[2] / "CONTRIBUTING.md").read_text("utf-8")
module = sys.modules["rmsprop"] = ModuleType("rmsprop")
exec(re.search(r"## A sampler.*?```python\n(.*?)```", PAGE, re.DOTALL)[1], vars(module))
RMSprop = module.RMSprop
