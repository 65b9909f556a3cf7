apiVersion: v2
name: moorage
description: Replicas of Moorage on an existing PostgreSQL
version: 0.1.0
