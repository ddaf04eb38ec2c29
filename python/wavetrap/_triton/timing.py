"""Autotuning and benchmarks on a card that has no timings."""

import math
import warnings
from collections.abc import Callable, Sequence
from typing import Any

import triton.testing
from triton.runtime.autotuner import Autotuner

from wavetrap._card import Card
from wavetrap._patches import Patches


def adapt(patches: Patches, card: Card) -> None:
    def prune_configs(prune: Callable[..., Any], tuner: Autotuner, keywords: Any) -> Any:
        offered = prune(tuner, keywords)
        tuner._wavetrap_tried = 0
        # Triton runs a lone configuration without a trial.
        card.gpu().emulator.count_configurations(int(len(offered) == 1), len(offered))
        return offered

    def bench(bench: Callable[..., Any], tuner: Autotuner, /, *arguments: Any, **keywords: Any) -> Any:
        """All that are tried take the same time, so the first one that fits the target is chosen."""
        if tuner._wavetrap_tried >= (card.most_configurations or math.inf):
            return [math.inf] * 3
        times = bench(tuner, *arguments, **keywords)
        if times[0] < math.inf:
            tuner._wavetrap_tried += 1
            card.gpu().emulator.count_configurations(1, 0)
        return times

    patches.wrap(Autotuner, "prune_configs", prune_configs)
    patches.wrap(Autotuner, "_bench", bench)
    patches.set(Autotuner, "_wavetrap_tried", 0)
    patches.set(Autotuner, "do_bench", property(lambda tuner: try_once, lambda tuner, function: None))
    # Made-up times must not reach the cache on disk, where a card would find them.
    patches.set(Autotuner, "check_disk_cache", lambda tuner, key, configurations, tune: bool(tune()))
    for name in ("do_bench", "do_bench_cudagraph"):
        patches.set(triton.testing, name, run_untimed)


def try_once(call: Callable[[], object], quantiles: Sequence[float]) -> list[float]:
    call()
    return [0.0] * len(quantiles)


def run_untimed(fn: Callable[[], object], *_: Any, quantiles: Any = None, return_mode: str = "", **__: Any) -> Any:
    warnings.warn("the emulator has no timings: a benchmark runs once, and its time is NaN", stacklevel=2)
    fn()
    if quantiles and len(quantiles) > 1:
        return [math.nan] * len(quantiles)
    return [math.nan] if return_mode == "all" and not quantiles else math.nan
