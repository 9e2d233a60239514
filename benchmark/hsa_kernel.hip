// The kernel that hsa_costs.cpp dispatches.
extern "C" __attribute__((global)) void nothing() {}
