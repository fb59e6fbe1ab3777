#!/bin/sh
#BSUB -n 8 -R "span[ptile=4]" -W 10
oshrun ./app
