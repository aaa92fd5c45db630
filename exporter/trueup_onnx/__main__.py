import sys

from trueup_onnx.command.cli import main

sys.exit(main())
