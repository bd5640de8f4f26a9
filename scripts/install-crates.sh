#!/usr/bin/env bash
# Installs tinkerbox from a folder with the .crate files that `cargo package --workspace` makes.
# Usage: install-crates.sh FOLDER [FLAGS OF cargo install]
set -euo pipefail

packages=${1:?name the folder with the .crate files}
unpacked=$(mktemp -d)
trap 'rm -rf "$unpacked"' EXIT
for package in "$packages"/tinkerbox-*.crate; do
    tar -xzf "$package" -C "$unpacked"
done

# The packages name each other as a registry's. This points cargo at the copies here.
patches=()
for library in "$unpacked"/tinkerbox-[a-z]*; do
    name=$(basename "$library")
    patches+=(--config "patch.crates-io.${name%-[0-9]*}.path='$library'")
done
program=$(echo "$unpacked"/tinkerbox-[0-9]*)
# Changes the lock file for the patches alone, so that every other version stays as it was tested.
cargo fetch "${patches[@]}" --manifest-path "$program/Cargo.toml"
cargo install "${patches[@]}" --locked --path "$program" "${@:2}"
