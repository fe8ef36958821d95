about: Variational constraint inference (Liu et al., 2023), with a Beta posterior
model: vicrl
