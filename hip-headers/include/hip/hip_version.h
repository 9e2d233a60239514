// The HIP release whose ABI these headers declare. clang includes this file in every HIP compilation.
#pragma once

#define HIP_VERSION_MAJOR 6
#define HIP_VERSION_MINOR 4
#define HIP_VERSION_PATCH 43484
#define HIP_VERSION (HIP_VERSION_MAJOR * 10000000 + HIP_VERSION_MINOR * 100000 + HIP_VERSION_PATCH)

// Tells Coxa's headers from AMD's.
#define HIP_HEADERS_COXA 1
