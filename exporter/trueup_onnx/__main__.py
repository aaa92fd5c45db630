import sys

from trueup_onnx.cli import main

sys.exit(main())
