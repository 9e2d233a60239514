// Catch2, configured alike in every file.
#pragma once

// Cases fork, and send signals that must have their usual effect.
#define CATCH_CONFIG_NO_POSIX_SIGNALS
#define CATCH_CONFIG_FAST_COMPILE
#include <catch2/catch.hpp>
