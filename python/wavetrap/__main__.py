"""`python -m wavetrap`"""

import sys

from wavetrap._command import main

sys.exit(main(["python", *sys.argv[1:]]))
