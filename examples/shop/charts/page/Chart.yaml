apiVersion: v2
name: page
description: Serves one line of text
version: 1.0.0
