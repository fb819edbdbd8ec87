"""Batched samplers on the GPU or CPU, and the stationary law of SGD without running it."""

from sgdbayes.auditing.audit import audit as audit
from sgdbayes.auditing.report import Audit as Audit
from sgdbayes.diagnostics.gradient_check import check_gradient as check_gradient
from sgdbayes.diagnostics.stein import SteinCheck as SteinCheck, stein_check as stein_check
from sgdbayes.diagnostics.summary import Summary as Summary
from sgdbayes.engine.sample import sample as sample
from sgdbayes.errors import (
    ApproximationWarning as ApproximationWarning,
    CollapseError as CollapseError,
    DivergenceError as DivergenceError,
    PrecisionWarning as PrecisionWarning,
    ShortSeriesWarning as ShortSeriesWarning,
    UnstableError as UnstableError,
)
from sgdbayes.estimators.gradient_noise import (
    gradient_noise as gradient_noise,
    online_covariance as online_covariance,
)
from sgdbayes.estimators.variational_em import (
    PriorFit as PriorFit,
    variational_em as variational_em,
)
from sgdbayes.fitting.fit import fit as fit
from sgdbayes.fitting.laplace import Laplace as Laplace, laplace as laplace
from sgdbayes.forecasting.checkpoints import CheckpointAudit as CheckpointAudit
from sgdbayes.forecasting.models import forecast as forecast
from sgdbayes.forecasting.result import Forecast as Forecast, PosteriorMatch as PosteriorMatch
from sgdbayes.noise.autoregressive import AR1 as AR1
from sgdbayes.noise.custom import ChaoticMap as ChaoticMap, CustomNoise as CustomNoise
from sgdbayes.noise.maps import LogisticMap as LogisticMap, SkewTent as SkewTent
from sgdbayes.noise.series import autocovariance as autocovariance, green_kubo as green_kubo
from sgdbayes.run import FitReport as FitReport, Run as Run
from sgdbayes.samplers.adam import Adam as Adam
from sgdbayes.samplers.euler_maruyama import EulerMaruyama as EulerMaruyama
from sgdbayes.samplers.hmc import HMC as HMC, leapfrog as leapfrog
from sgdbayes.samplers.iasg import IASG as IASG
from sgdbayes.samplers.mala import MALA as MALA
from sgdbayes.samplers.metropolis import Metropolis as Metropolis
from sgdbayes.samplers.sgd import SGD as SGD
from sgdbayes.samplers.sgfs import SGFS as SGFS
from sgdbayes.samplers.sghmc import SGHMC as SGHMC
from sgdbayes.samplers.sgld import SGLD as SGLD
from sgdbayes.samplers.ula import ULA as ULA
from sgdbayes.storage.files import load as load
from sgdbayes.targets.control_variates import ControlVariates as ControlVariates
from sgdbayes.targets.density import Density as Density
from sgdbayes.targets.diffusion import Diffusion as Diffusion
from sgdbayes.targets.intervals import ResponseIntervals as ResponseIntervals
from sgdbayes.targets.linear import LinearRegression as LinearRegression
from sgdbayes.targets.logistic import LogisticRegression as LogisticRegression
from sgdbayes.targets.mlp import MLP as MLP
from sgdbayes.targets.model import Model as Model
from sgdbayes.targets.normal import normal_log_density as normal_log_density
from sgdbayes.targets.poisson import PoissonRegression as PoissonRegression
from sgdbayes.targets.quadratic import Quadratic as Quadratic
from sgdbayes.targets.softmax import SoftmaxRegression as SoftmaxRegression
from sgdbayes.theory.fokker_planck.solver import FokkerPlanck as FokkerPlanck
from sgdbayes.theory.law import Law as Law
from sgdbayes.theory.predict import predict as predict
from sgdbayes.theory.tuning.tune import tune as tune

__version__ = "0.1.0"

__all__ = sorted(name for name, value in globals().items() if callable(value))
