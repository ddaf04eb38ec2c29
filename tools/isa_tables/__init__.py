"""Derives the decoder's tables from what LLVM's disassembler prints for chosen bit patterns."""
