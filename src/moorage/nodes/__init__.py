"""What runs on a node, and how it joins and leaves a cluster. Drivers only supply the machines."""
