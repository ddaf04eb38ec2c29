//! What an instruction does: one operation enum for all generations, and its effects.
