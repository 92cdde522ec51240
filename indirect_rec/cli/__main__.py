import sys

from indirect_rec.cli import main

sys.exit(main())
