#!/bin/sh
# Convert a folder to PCD. Run again after an interruption, it does what is left: convert-a-folder.sh OUTPUT_FOLDER
set -eu
here=$(dirname "$0") out=${1:?give an output folder}

mkdir -p "$out"
pcctool convert "$here/scans" -o "$out/pcd" --to pcd --skip-existing --json > "$out/report.jsonl"
