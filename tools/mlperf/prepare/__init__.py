"""ingot-mlperf-prepare. The build packs these modules into one file."""
