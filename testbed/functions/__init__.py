"""A function as it is deployed: its code, its settings, and what its image is built from.

Start with `package.Package`, which is what a client uploads and the scheduler stores. A package
yields a `recipe.Recipe`, from which an invoker builds an image. `runtimes` lists the languages,
`variables` handles a function's environment, and `validation` checks a package.
"""
