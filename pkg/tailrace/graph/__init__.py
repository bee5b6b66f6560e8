"""From a GraphDef to a plan: lowering, passes and planning."""
