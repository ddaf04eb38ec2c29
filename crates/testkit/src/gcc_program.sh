# usage: TARGET [FLAG...] SOURCE -o OUTPUT
# Debian's GCC for amdgcn has no C front end, so the source goes through the host compiler's offload stream.
target=$1 flags=
shift
while [ $# -gt 3 ]; do
    flags="$flags $1"
    shift
done
work=$(mktemp -d)
trap 'rm -r "$work"' EXIT
accel=x86_64-linux-gnu-accel-amdgcn-amdhsa-gcc-12
printf '#pragma omp declare target\n#include "%s"\n#pragma omp end declare target\n' "$(realpath "$1")" >"$work/all.c"
gcc-12 -w -g -O2 -fopenmp -foffload=amdgcn-amdhsa -fno-stack-protector -U_FORTIFY_SOURCE $flags -c "$work/all.c" -o "$work/all.o"
$accel -xlto -g -O2 -march="$target" -foffload-abi=lp64 -fno-openmp -S "$work/all.o" -o "$work/all.s"
$accel -march="$target" "$work/all.s" -lm -o "$3"
