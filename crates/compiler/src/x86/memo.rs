//! Instructions for a remembered node, which is computed only when its sources have changed.

use std::mem::offset_of;

use iced_x86::Code::*;

use super::Selector;
use super::codes;
use super::listing::{Address, Entry, Virtual};
use crate::code::Memo;
use crate::graph::Id;
use crate::image::Link;

impl Selector<'_> {
    pub(super) fn remembered(&mut self, [value, first, second]: [Id; 3], for_zeros: u32) -> Virtual {
        let graph = self.graph;
        // These must be in memory whether or not the next part is skipped.
        for id in graph.slice(value, |id| !graph[id].is_uniform).into_iter().flat_map(|id| graph[id].sources) {
            if graph[id].is_uniform && graph.constant(id).is_none() {
                self.stored_scalars([id; 2], 1);
            }
        }
        let link = Link::Memo(self.needs.memos.len());
        self.needs.memos.push(for_zeros);
        let sources = self.joined([first, second]);
        let memo = Address::behind(self.wide(Mov_r64_imm64, &[link.into()]), 0);
        let [last_sources, result] = [offset_of!(Memo, sources), offset_of!(Memo, result)].map(|at| memo.plus(at));

        self.listing.execute(Cmp_r64_rm64, &[sources.into(), last_sources.into()]);
        self.listing.push(Entry::Flush);
        self.listing.push(Entry::Skip(Je_rel32_64));
        self.listing.execute(Mov_rm64_r64, &[last_sources.into(), sources.into()]);
        let of_loop = std::mem::take(&mut self.vectors);
        let lanes = self.vector(value);
        self.vectors = of_loop;
        self.listing.execute(self.level.pick(codes::STORE), &[result.into(), lanes.into()]);
        self.listing.push(Entry::Flush);
        self.listing.push(Entry::SkipEnd);
        self.general(Mov_r32_rm32, &[result.into()])
    }
}
