"""The recipes that come with clusteruse. Tables and columns are named as msprof-analyze's are."""
