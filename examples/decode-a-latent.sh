#!/bin/sh
# Compress a scan with D-PCC, look at the stream, and decode it: decode-a-latent.sh OUTPUT_FOLDER
set -eu
here=$(dirname "$0") out=${1:?give an output folder}

pcctool encode "$here/room.ply" --quality 4 -o "$out/latent.bin"
pcctool info "$out/latent.bin"
pcctool decode "$out/latent.bin"
