"""opt-py with a scheduler that always fails."""

import sys

from passes import pipeline
from tools import opt

pipeline.schedule = lambda *_, **__: 1 / 0
sys.exit(opt.main())
