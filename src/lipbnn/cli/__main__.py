import sys

from lipbnn.cli import main

sys.exit(main())
