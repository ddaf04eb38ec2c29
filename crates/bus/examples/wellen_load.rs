//! The peer in `python3 -m suites bench bus`: has `wellen` load the signals whose names hold one of some words, and no more.

use std::env;

use wellen::simple;

fn main() -> wellen::Result<()> {
    let arguments: Vec<String> = env::args().skip(1).collect();
    let (path, words) = arguments.split_first().expect("usage: wellen_load FILE WORD...");
    let mut waveform = simple::read(path)?;
    let hierarchy = waveform.hierarchy();
    let vars = hierarchy.all_vars().map(|var| &hierarchy[var]);
    let wanted = vars.filter(|var| words.iter().any(|word| var.name(hierarchy).contains(word)));
    let signals: Vec<_> = wanted.map(|var| var.signal_ref()).collect();
    waveform.load_signals_multi_threaded(&signals);
    let changes =
        signals.iter().filter_map(|&signal| waveform.get_signal(signal)).map(|signal| signal.time_indices().len());
    println!("{} signals, {} changes", signals.len(), changes.sum::<usize>());
    Ok(())
}
