#!/bin/sh
# Complete a scan, measure it against the whole object, and draw both: complete-a-scan.sh OUTPUT_FOLDER
set -eu
here=$(dirname "$0") out=${1:?give an output folder}

pcctool complete "$here/scans/chair.ply" -o "$out/chair.ply"
pcctool compare "$out/chair.ply" "$here/whole/chair.ply"
pcctool view "$here/scans/chair.ply" "$out/chair.ply" -o "$out/chair.png"
