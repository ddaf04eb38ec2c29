//! Tests of disasm.
