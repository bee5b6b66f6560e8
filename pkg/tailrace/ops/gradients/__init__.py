"""The ops that a gradient tape adds to a graph, as for Grad-CAM and saliency maps."""
