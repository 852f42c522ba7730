"""Our stand-ins for the modules that test files import. Their names and signatures are theirs."""
