//! Tests of dumps.
