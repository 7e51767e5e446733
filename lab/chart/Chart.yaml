apiVersion: v2
name: shop
description: What public charts do that a plain manifest does not, for the round-trip test
version: 0.1.0
