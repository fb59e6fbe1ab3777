#!/bin/sh
#flux: -N 2 -t 10m
oshrun ./app
