// Kept for the sources that include it by name.
#pragma once

#include "../hip_fp8.h"
