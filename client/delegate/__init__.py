"""What any delegate does, whatever the format of its model: partition, explain, compare, isolate.

A format describes its model as a `graph.Graph`, and supplies three things:

source.Source     the graph with a function that gives the HAL form of some of its operations
partition.Host    runs the operations that no device takes
isolate.Oracle    a trusted run of the graph, which `compare` judges a device against
"""
