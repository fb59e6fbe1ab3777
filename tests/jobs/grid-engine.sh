#!/bin/sh
#$ -pe mpi 8 -cwd -V
oshrun ./app
