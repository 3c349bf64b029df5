"""The Explore page: any figure by any dimension."""
