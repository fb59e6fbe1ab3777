#!/bin/sh
#PBS -l select=2:ncpus=4:mpiprocs=4 -V
cd "$PBS_O_WORKDIR" || exit
oshrun ./app
