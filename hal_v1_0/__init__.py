"""Neural Networks HAL 1.0 on the wire: conversion, servicers and the client proxy."""
