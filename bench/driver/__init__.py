"""The parts of `bench/run`: suites and libraries make jobs, whose figures are analysed and published."""
