import inspect
from pathlib import Path

import pytest
import wavetrap

SCRIPTS = Path(__file__).with_name("scripts")


def expect_finding(kernel, kind, launch, *phrases):
    """The bug must be reported at the kernel's line that ends in `# here`."""
    lines, first = inspect.getsourcelines(kernel.fn)
    line = first + next(index for index, text in enumerate(lines) if text.rstrip().endswith("# here"))
    with pytest.raises(wavetrap.LaunchError) as raised:
        launch()
    text = str(raised.value)
    found = [each for each in raised.value.findings if each.kind == kind]
    place = f"{Path(inspect.getfile(kernel.fn)).name}:{line} "
    found = [each for each in found if all(phrase in str(each) for phrase in (place, *phrases))]
    assert found, text
    return found[0]
