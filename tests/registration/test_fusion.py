from dataclasses import replace

import numpy as np
import pytest
from scans import off, random_pose, view

import snugfit
from snugfit.geometry.poses import invert
from snugfit.registration.fusion import fuse_views

AZIMUTHS = [0, 200, 80, 320, 120, 40, 280, 160, 240]


def worst_error(scans, truths, poses):
    return max(
        off(pose, invert(truths[0]) @ T, scan.points) for scan, T, pose in zip(scans, truths, poses, strict=True)
    )


def test_shuffled_views_join_and_a_stranger_is_left_out():
    scans, truths = zip(*(view(4, azimuth) for azimuth in AZIMUTHS), strict=True)
    result = snugfit.fuse([view(9, 0)[0], *scans])
    assert result.poses[0] is None and result.reasons[0] == "it matches no other view"
    assert np.array_equal(result.poses[1], np.eye(4))
    assert worst_error(scans, truths, result.poses[1:]) < 0.0005
    assert len(result.scan.points) == sum(len(scan.points) for scan in scans)


def test_one_wrong_link_is_outvoted():
    scans, truths = zip(*(view(4, azimuth) for azimuth in AZIMUTHS), strict=True)

    def register(a, b):
        result = snugfit.register(a, b)
        if (a, b) == (scans[0], scans[1]):
            return replace(
                result, T_target_source=random_pose(0), verdict="confident", source_overlap=0.5, target_overlap=0.5
            )
        return result

    assert worst_error(scans, truths, fuse_views(list(scans), register).poses) < 0.0005


def test_two_strangers_leave_one_out():
    assert [pose is None for pose in snugfit.fuse([view(1, 0)[0], view(2, 0)[0]]).poses] == [False, True]


@pytest.mark.parametrize("views", [[], "a.ply", [view(1, 0)[0], np.eye(3)]])
def test_bad_lists_are_refused(views):
    with pytest.raises(snugfit.InputError):
        snugfit.fuse(views)
