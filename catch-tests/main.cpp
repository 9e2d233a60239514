// Catch2's main for every suite, with a listing that the harness can read: a case's name and tags, by tabs.
#define CATCH_CONFIG_RUNNER
#include "support/catch_config.h"

int main(int argc, char** argv) {
  Catch::Session session;
  if (argc == 2 && std::string(argv[1]) == "--list-cases") {
    for (const auto& test : Catch::getRegistryHub().getTestCaseRegistry().getAllTests()) {
      std::cout << test.name;
      for (const auto& tag : test.tags) std::cout << '\t' << tag;
      std::cout << '\n';
    }
    return 0;
  }
  // Catch2 returns the number of failures, which could be taken for the status that means "skipped".
  return session.run(argc, argv) == 0 ? 0 : 1;
}
