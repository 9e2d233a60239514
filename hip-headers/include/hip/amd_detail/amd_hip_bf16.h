// Kept for the sources that include it by name.
#pragma once

#include "../hip_bf16.h"
