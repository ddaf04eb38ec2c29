"""Run the Triton kernels of tests/triton with every check on, and compare their results with numpy's.

It tests the Python package that is installed.
"""

from suites.lib.harness import Suite
from suites.lib.options import Parser
from suites.lib.paths import ROOT
from suites.lib.pytests import environment, require_package, run_tests


def main(parser: Parser) -> int:
    parser.add_argument("-k", dest="expression", default="", help="as for pytest")
    suite = Suite("triton", parser, "gfx90a,gfx942,gfx950,gfx1100,gfx1201,gfx1250", uses_binary=False)
    require_package()
    words = ["tests/triton", "-k", suite.options.expression]
    variables = environment(suite.cache)
    suite.in_parallel(lambda target: run_tests(suite, "own", target, ROOT, words, variables), suite.options.targets)
    return suite.finish()
