# Any Lightning logger's class, such as WandbLogger or my_package.MyLogger. The other keys are its arguments.
kind: null
