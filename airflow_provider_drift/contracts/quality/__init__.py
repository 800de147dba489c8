"""Works out how a gate checks the quality rules that an imported contract keeps."""
